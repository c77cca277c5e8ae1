# Every parameter at its default. Copy this file and pass it to a launch file as params_file:=FILE.
# The `/**/` prefix makes it apply under any namespace.

/**/detector_node:
  ros__parameters:
    # A Hugging Face model or its folder, a torchvision detector such as fasterrcnn_resnet50_fpn, or
    # the path of a YOLO .onnx file.
    detector: facebook/detr-resnet-50
    # auto (CUDA where there is one), cpu, cuda or cuda:N.
    device: auto
    # auto uses 16-bit floats where the hardware has them. One of auto, fp32.
    precision: auto
    # Drop boxes under this score. Keep it low: context can rescue a weak box.
    min_score: 0.005
    # Keep at most this many boxes a frame, best first.
    max_boxes: 100
    # Longest side of the network's input, in pixels. 0 takes the detector's usual size.
    input_size: 0
    # CPU threads for the network. 0 takes every core, up to 8.
    threads: 0
    # A torchvision detector's .pth file, in place of its download.
    weights: ""
    # Class names, one a line, in place of the detector's own.
    label_file: ""
    # For each NAME, read NAME/image and publish NAME/detections_raw. Set at start-up.
    cameras: []
    # Ignore images, and keep the detector loaded.
    paused: false
    # Most frames a second to take from each camera. 0 sets no cap.
    max_rate: 0.0
    # Configure and activate at start-up. Set it to false under a lifecycle manager.
    autostart: true

/**/context_node:
  ros__parameters:
    # Rounds of rescoring. 0 passes the input through untouched.
    iterations: 1
    # A bundled model's name, or the path of a model file. While this is not set, pipeline.launch.py
    # picks the model that belongs to its detector.
    # model: generic
    # Let a doubtful box take another of the detector's hypotheses.
    relabel: true
    # Only a box whose refined score is under this may be relabelled.
    relabel_below: 0.4
    # A box whose refined score is under this is removed. 0 keeps every box. Unset, it is the
    # model's own, which keeps the recall that the detector has at its best F1.
    # min_score: 0.3
    # Never relabelled, and never removed where the detector alone would publish them, except as
    # duplicates. Unset, they are the model's own: person, for the bundled ones.
    # protected_classes: [person]
    # In a stream, count an object's history and give it a stable id.
    memory: true
    # Seconds that a lost track waits. A still object in the map waits for good.
    max_age: 1.5
    # Seconds to carry a missed object forward. 0 invents no boxes.
    coast: 0.0
    # What a numeric class_id means: a name like any other, an index into the 80 COCO classes, a
    # COCO category id, that index as one raw byte, or an index into label_file. One of names,
    # coco_index, coco_id, coco_byte, label_file.
    class_ids: names
    # Class names, one a line, for class_ids: label_file.
    label_file: ""
    # The same as class_ids, for the second opinion.
    second_class_ids: names
    # Every class that the second detector knows, one a line, for second_class_ids: label_file.
    second_label_file: ""
    # Publish only these classes; the rest still serve as context. Empty publishes all.
    classes: []
    # Width of the image that the boxes lie in. 0 takes it from camera_info.
    image_width: 0
    # Height of that image. 0 takes it from camera_info.
    image_height: 0
    # Seconds that a frame may queue before it is skipped for a newer one.
    max_lag: 0.1
    # Seconds that a model with image context waits for a frame's image.
    image_wait: 0.05
    # The fixed frame of poses and the map, with z up. Empty uses no poses.
    world_frame: odom
    # Most seconds that a frame waits for a depth image or pose that is due.
    sync_wait: 0.15
    # K for boxes in raw images, P for rectified ones. auto takes P if the image topic, or else the
    # depth topic, has rect in its name.
    camera_matrix: auto
    # Width of the image that the second opinion's boxes lie in, if it differs.
    second_image_width: 0
    # Height of that image.
    second_image_height: 0
    # Configure and activate at start-up. Set it to false under a lifecycle manager.
    autostart: true

/**/overlay_node:
  ros__parameters:
    # Metres in front of the camera at which the markers stand.
    marker_distance: 1.0
    # Configure and activate at start-up. Set it to false under a lifecycle manager.
    autostart: true
