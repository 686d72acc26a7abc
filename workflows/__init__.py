"""Tasks built on the compiler and the runtime, such as builds, tuning and calibration."""
