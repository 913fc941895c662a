name: The function mean
points:
  test_fraction: 3
