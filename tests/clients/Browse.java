import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Browses the schema and runs a parameterised aggregate with the JDBC driver. Prints "label: values" lines. */
public class Browse {
    static final String COUNTS = "SELECT region, count(*) AS n, avg(hours) AS hours FROM people"
        + " WHERE age >= ? AND joined >= ? AND region = ANY(?) GROUP BY 1 ORDER BY 1";

    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) {
            for (String column : columns) values.add(String.valueOf(rows.getObject(column)));
        }
        System.out.println(label + ": " + String.join(",", values));
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
            System.out.println("valid: " + connection.isValid(30));
            DatabaseMetaData catalog = connection.getMetaData();
            print("schemas", catalog.getSchemas(), "TABLE_SCHEM");
            print("catalogs", catalog.getCatalogs(), "TABLE_CAT");
            print("tables", catalog.getTables(null, "public", "%", new String[] {"TABLE"}), "TABLE_NAME");
            print("columns", catalog.getColumns(null, "public", "people", "%"), "COLUMN_NAME");
            print("keys", catalog.getPrimaryKeys(null, "public", "people"), "COLUMN_NAME");
            print("foreign keys", catalog.getImportedKeys(null, "public", "visits"), "FKCOLUMN_NAME");
            print("indexes", catalog.getIndexInfo(null, "public", "people", false, true), "INDEX_NAME");
            print("types", catalog.getTypeInfo(), "TYPE_NAME");

            connection.setTransactionIsolation(Connection.TRANSACTION_READ_UNCOMMITTED);
            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            PreparedStatement counts = connection.prepareStatement(COUNTS);
            System.out.println("described: " + counts.getMetaData().getColumnTypeName(2));
            // From the sixth run the driver uses a named statement and asks for binary results.
            for (int run = 0; run < 8; run++) {
                counts.setInt(1, 30);
                counts.setDate(2, java.sql.Date.valueOf("2021-01-01"));
                counts.setArray(3, connection.createArrayOf("text", new String[] {"north", "east", "west"}));
                counts.setFetchSize(run == 7 ? 2 : 0);
                print("run " + run, counts.executeQuery(), "region", "n", "hours");
            }

            PreparedStatement echo = connection.prepareStatement("SELECT ? AS price, CAST(? AS date) AS day");
            for (int run = 0; run < 7; run++) {
                echo.setBigDecimal(1, new BigDecimal("-12345.678"));
                echo.setDate(2, java.sql.Date.valueOf("2024-02-29"));
                print("echo " + run, echo.executeQuery(), "price", "day");
            }

            Savepoint before = connection.setSavepoint();
            try {
                connection.createStatement().executeQuery("SELECT * FROM people");
            } catch (SQLException refusal) {
                System.out.println("refusal: " + refusal.getSQLState());
            }
            connection.rollback(before);
            print("zone", connection.createStatement().executeQuery("SHOW timezone"), "TimeZone");
            connection.commit();
        }
    }
}
