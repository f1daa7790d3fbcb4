argument_specs:
  main:
    short_description: Sizes
    options:
      size: {type: int, required: true}
