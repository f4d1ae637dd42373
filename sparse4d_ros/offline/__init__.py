"""Jobs on whole recordings: run, convert, check, smoothing and fleets."""
