parity: odd
