last: dashed
