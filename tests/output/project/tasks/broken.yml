- ping:
  no_such_keyword: true
  command: "true"
