of_role: top
