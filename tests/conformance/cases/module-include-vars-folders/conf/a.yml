place: beside
