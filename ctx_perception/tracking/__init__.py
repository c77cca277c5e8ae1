"""Objects through time and space: association, evidence, points in the world and the map."""
