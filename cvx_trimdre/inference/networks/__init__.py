"""Which edges of a Markov network differ between two samples?"""
