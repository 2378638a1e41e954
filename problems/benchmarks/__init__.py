"""Problems with known optima: generated ones to train on, and outside suites to report on."""
