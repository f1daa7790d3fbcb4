of_role: vars
