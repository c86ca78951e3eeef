from schemalint.scoring.outcome import FAILED as FAILED
from schemalint.scoring.outcome import as_amount as as_amount
from schemalint.scoring.outcome import at as at
