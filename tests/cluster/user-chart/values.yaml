jvmtap:
  image: jvmtap:test
