"""The baseline of `speed.py extraction`. It runs in a separate environment that has MediaPipe.

For each video path on standard input, print the CPU seconds that Holistic takes on all its frames.
"""

import sys
import time

import cv2
import mediapipe

cv2.setNumThreads(1)  # minimizes OpenCV's CPU time
holistic = mediapipe.solutions.holistic.Holistic()
for line in sys.stdin:
    holistic.reset()
    start = time.process_time()
    capture = cv2.VideoCapture(line.strip(), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (frame := capture.read()[1]) is not None:
        holistic.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    print(time.process_time() - start, flush=True)
