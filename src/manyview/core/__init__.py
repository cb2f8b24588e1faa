"""Views, scaling, calibration and the maths that the estimators share."""
