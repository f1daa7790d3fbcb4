last: deep
