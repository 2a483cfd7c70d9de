"""Rules that answer questions which compare two things, such as "Which is older, A or B?".

The two things are the "sides". A verdict is "settled" when their sentences leave no doubt about it, and is
otherwise a guess. Start with `compare` in verdicts.py.
"""
