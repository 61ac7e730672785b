<!-- The Kafka broker that the tests and benchmarks run. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>jvmtap</groupId>
  <artifactId>kafka-for-tests</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.0.1</version>
    </dependency>
  </dependencies>
</project>
