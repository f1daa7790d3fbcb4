place: under vars
