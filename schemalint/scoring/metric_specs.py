from schemalint.scoring.metrics import metric_for as metric_for
