"""The equations. Each takes and gives arrays with a row for each token, and knows no architecture."""
