"""What a user gives beside the frames: detections, drawings, marks and corrections."""
