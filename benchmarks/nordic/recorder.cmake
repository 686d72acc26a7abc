# For CMAKE_PROJECT_INCLUDE. The stand-in's own project() comes before there is an application.
if(TARGET app)
    target_sources(app PRIVATE ${CMAKE_CURRENT_LIST_DIR}/recorder.c)
    target_link_options(app PRIVATE -Wl,--wrap=nrf_axon_nn_model_infer_sync)
endif()
