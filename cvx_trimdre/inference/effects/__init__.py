"""What is the mean of an outcome, or a treatment's effect on it?"""
