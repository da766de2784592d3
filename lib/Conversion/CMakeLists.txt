# One library for each conversion.
