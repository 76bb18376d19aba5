"""Running a model on labelled cases to collect a calibration's scores."""
