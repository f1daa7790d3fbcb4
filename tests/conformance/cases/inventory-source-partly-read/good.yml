db:
  hosts:
    four:
  typo: {a: 1}
scalar: 1
