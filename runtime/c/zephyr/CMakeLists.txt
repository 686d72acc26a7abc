if(CONFIG_NRF_AXON)
    set(npuc ${ZEPHYR_CURRENT_MODULE_DIR})
    file(GLOB executor ${npuc}/executor/*.c)
    zephyr_include_directories(${npuc}/include)
    zephyr_library()
    zephyr_library_sources(${executor} ${npuc}/embedded/npuc_axon.c ${npuc}/platform/platform.c
        ${npuc}/test/infer_test.c)
    zephyr_library_compile_options(-ffp-contract=off)  # A fused operation rounds differently.

    # Applications for Nordic's driver have small stacks, as there the NPU computes.
    if(CONFIG_MAIN_STACK_SIZE LESS 6144)
        message(WARNING "An inference of npuc takes up to 4 KiB of its caller's stack, and "
            "CONFIG_MAIN_STACK_SIZE is ${CONFIG_MAIN_STACK_SIZE}. If main() runs models, "
            "set it to 6144 or more.")
    endif()
endif()
