"""The mathematics that every solver and the proof share: samples, trimming, P and its dual."""
