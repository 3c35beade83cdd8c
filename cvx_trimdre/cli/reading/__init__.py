"""From files to samples. A reader yields cells and their places; `tables` says what they mean."""
