heapscape_tests(formats_tests PkgConfig::zstd)
