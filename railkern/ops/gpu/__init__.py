"""What the Triton kernels share. Importing any module here needs Triton."""
