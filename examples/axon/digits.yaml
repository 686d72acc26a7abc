# npuc build examples/axon/digits.yaml
digits:
  model_name: digits
  tflite_model: ../digits/digits_int8.tflite
  test_data: ../digits/samples_x.npy
  test_labels: ../digits/samples_y.npy
  test_labels_format: just_labels
  classification_labels: [zero, one, two, three, four, five, six, seven, eight, nine]
  header_file_test_vector_cnt: 3
  precision_threshold: 0.6
  optimize_for: [latency, memory]
