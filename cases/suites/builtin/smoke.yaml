# A first look: each operation's main features, in seconds.
format: 1
cases:
