of_outer: public
