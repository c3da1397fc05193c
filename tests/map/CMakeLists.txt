heapscape_tests(map-tests heapscape_analysis)
