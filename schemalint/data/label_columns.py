from schemalint.data.labels import LabelColumns as LabelColumns
