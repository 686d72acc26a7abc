# The four MLPerf Tiny models. README.md says where to get the files.
default_values: &tested
  test_labels_format: just_labels
  header_file_test_vector_cnt: 2
  interlayer_buffer_size: 50000

keyword_spotting:
  <<: *tested
  model_name: tinyml_kws
  tflite_model: models/kws_int8.tflite
  test_data: data/kws_x.npy
  test_labels: data/kws_y.npy
  classification_labels: [down, go, left, "no", "off", "on", right, stop, up, "yes", silence, unknown]
  transpose_kernel: [false, true]

image_classification:
  <<: *tested
  model_name: tinyml_ic
  tflite_model: models/ic_resnet8_int8.tflite
  test_data: data/cifar10_x.npy
  test_labels: data/cifar10_y.npy
  classification_labels: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  optimize_for: [latency, memory]

visual_wake_words:
  <<: *tested
  model_name: tinyml_vww
  tflite_model: models/vww_int8.tflite
  test_data: data/vww_x.npy  # Pixels over 255, as floats.
  test_labels: data/vww_y.npy
  classification_labels: [no person, person]

anomaly_detection:  # It has no classes, so this gives only memory and cycles.
  model_name: tinyml_ad
  tflite_model: models/ad_int8.tflite
