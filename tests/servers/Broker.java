import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * One Kafka broker with KRaft, in the working directory, with a message in each partition. It prints "ready", and ends
 * with its standard input. Arguments: two free ports, and the number of partitions.
 */
public final class Broker {
    private static final int PARTITIONS_PER_TOPIC = 10;

    public static void main(String[] arguments) throws Exception {
        String address = "127.0.0.1:" + arguments[0];
        String settings = writeSettings(address, "127.0.0.1:" + arguments[1]);
        kafka.tools.StorageTool.execute(new String[] {"format", "-t", Uuid.randomUuid().toString(), "-c", settings}, System.out);
        new Thread(() -> kafka.Kafka.main(new String[] {settings}), "broker").start();

        Map<String, Object> client = Map.of("bootstrap.servers", address, "default.api.timeout.ms", 300_000);
        try (Admin admin = Admin.create(client);
                KafkaProducer<String, String> producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer())) {
            for (int number = 0; number < Integer.parseInt(arguments[2]) / PARTITIONS_PER_TOPIC; number++) {
                String topic = "orders-" + number;
                admin.createTopics(List.of(new NewTopic(topic, PARTITIONS_PER_TOPIC, (short) 1))).all().get();
                for (int partition = 0; partition < PARTITIONS_PER_TOPIC; partition++) {
                    producer.send(new ProducerRecord<>(topic, partition, "key", "value"));
                }
            }
        }
        System.out.println("ready");
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }

    private static String writeSettings(String address, String controller) throws Exception {
        Properties settings = new Properties();
        settings.putAll(Map.of(
                "process.roles", "broker,controller",
                "node.id", "1",
                "controller.quorum.voters", "1@" + controller,
                "controller.listener.names", "CONTROLLER",
                "listeners", "PLAINTEXT://" + address + ",CONTROLLER://" + controller,
                "log.dirs", Path.of("data").toAbsolutePath().toString(),
                "log.index.size.max.bytes", "4096",
                "log.cleaner.dedupe.buffer.size", "4000000",
                "auto.create.topics.enable", "false"));
        try (Writer file = Files.newBufferedWriter(Path.of("server.properties"))) {
            settings.store(file, null);
        }
        return "server.properties";
    }
}
