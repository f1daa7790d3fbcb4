of_one: !!binary aGVsbG8=
