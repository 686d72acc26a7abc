# The libraries npuc_axon, for `npuc build`'s headers, and nux, the C SDK.
# With -DNPUC_OUTPUTS=path/to/outputs, each model with test vectors there also gets a test.
cmake_minimum_required(VERSION 3.13)
project(npuc_runtime C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ${UNIX})

set(NRF_AXON_INTERLAYER_BUFFER_SIZE 125000 CACHE STRING "Bytes for inputs, activations and outputs")
set(NRF_AXON_PSUM_BUFFER_SIZE 0 CACHE STRING "Bytes for models with a dedicated psum buffer")
set(NPUC_OUTPUTS "" CACHE PATH "The outputs folder of npuc build")

file(GLOB executor executor/*.c)
add_library(npuc STATIC ${executor})
target_include_directories(npuc PUBLIC include)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(npuc PRIVATE -ffp-contract=off)  # A fused operation rounds differently.
    target_compile_options(npuc PRIVATE -ffunction-sections -fdata-sections)
    # It drops the kernels that no model lists.
    target_link_options(npuc INTERFACE $<IF:$<PLATFORM_ID:Darwin>,-Wl$<COMMA>-dead_strip,-Wl$<COMMA>--gc-sections>)
endif()

add_library(npuc_axon STATIC embedded/npuc_axon.c platform/platform.c test/infer_test.c)
target_link_libraries(npuc_axon PUBLIC npuc)
target_compile_definitions(npuc_axon PUBLIC
    NRF_AXON_INTERLAYER_BUFFER_SIZE=${NRF_AXON_INTERLAYER_BUFFER_SIZE}
    NRF_AXON_PSUM_BUFFER_SIZE=${NRF_AXON_PSUM_BUFFER_SIZE})

if(UNIX)
    find_package(Threads REQUIRED)
    target_link_libraries(npuc_axon PUBLIC Threads::Threads)
    file(GLOB sdk sdk/*.c)
    add_library(nux STATIC ${sdk} ${executor})
    target_include_directories(nux PUBLIC include)
    target_compile_options(nux PRIVATE -ffp-contract=off)
    target_link_libraries(nux PUBLIC Threads::Threads)
    add_executable(nux_run test/nux_run.c)
    target_link_libraries(nux_run nux)
endif()

if(NPUC_OUTPUTS)
    enable_testing()
    file(GLOB vectors RELATIVE "${NPUC_OUTPUTS}" "${NPUC_OUTPUTS}/nrf_axon_model_*_test_vectors_.h")
    if(NOT vectors)
        message(WARNING "${NPUC_OUTPUTS} has no test vectors; set header_file_test_vector_cnt")
    endif()
    foreach(header IN LISTS vectors)
        string(REGEX REPLACE "^nrf_axon_model_(.*)_test_vectors_\\.h$" "\\1" model "${header}")
        add_executable(test_${model} test/model_test.c)
        target_compile_definitions(test_${model} PRIVATE NPUC_MODEL=${model})
        target_include_directories(test_${model} PRIVATE "${NPUC_OUTPUTS}")
        target_link_libraries(test_${model} npuc_axon)
        add_test(NAME ${model} COMMAND test_${model})
    endforeach()
endif()
