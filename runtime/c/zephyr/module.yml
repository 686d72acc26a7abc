name: npuc
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
