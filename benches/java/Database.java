import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.Statement;
import java.util.SplittableRandom;

/** H2 in memory, under updates and range queries. Arguments: rows, and transactions a second. */
public final class Database {
    public static void main(String[] arguments) throws Exception {
        int rows = Integer.parseInt(arguments[0]);
        Connection connection = DriverManager.getConnection("jdbc:h2:mem:orders");
        Statement statement = connection.createStatement();
        statement.execute("create table orders(id int primary key, amount decimal(10, 2), note varchar)");
        for (int first = 1; first <= rows; first += 10_000) {
            statement.execute("insert into orders select x, mod(x, 997), 'order number ' || x"
                    + " from system_range(" + first + ", " + (first + 9_999) + ")");
        }
        PreparedStatement update = connection.prepareStatement("update orders set amount = amount + 1, note = ? where id = ?");
        PreparedStatement query = connection.prepareStatement(
                "select upper(note), amount * 2 from orders where id between ? and ? order by 2");
        SplittableRandom random = new SplittableRandom(1);
        Pace.run(Double.parseDouble(arguments[1]), number -> {
            update.setString(1, "changed in " + number);
            update.setInt(2, 1 + random.nextInt(rows));
            update.execute();
            int first = random.nextInt(rows);
            query.setInt(1, first);
            query.setInt(2, first + 100);
            try (ResultSet found = query.executeQuery()) {
                while (found.next()) {
                    found.getString(1);
                }
            }
        });
    }
}
