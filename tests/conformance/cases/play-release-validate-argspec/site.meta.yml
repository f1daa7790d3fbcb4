argument_specs:
  first:
    options:
      port: {type: int, required: true}
  strict:
    options:
      port: {type: int, choices: [80, 443]}
