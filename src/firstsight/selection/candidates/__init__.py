"""The classifiers that a search tries. `trials.py` says what each must do."""
