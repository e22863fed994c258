import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;

/** Makes the JDBC driver send its catalog queries. */
public class Browse {
    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            DatabaseMetaData about = connection.getMetaData();
            connection.getSchema();
            about.getCatalogs();
            about.getSchemas();
            about.getTables(null, null, "%", new String[] {"TABLE", "VIEW"});
            about.getColumns(null, "public", "%", "%");
            about.getPrimaryKeys(null, "public", "people");
            about.getImportedKeys(null, "public", "people");
            about.getIndexInfo(null, "public", "people", false, true);
            about.getBestRowIdentifier(null, "public", "people", 0, true);
            about.getTablePrivileges(null, "public", "people");
            about.getColumnPrivileges(null, "public", "people", "%");
            about.getFunctions(null, "public", "%");
            about.getProcedures(null, "public", "%");
            about.getProcedureColumns(null, "public", "%", "%");
            about.getTypeInfo();
            about.getUDTs(null, "public", "%", new int[] {java.sql.Types.DISTINCT});
            about.getSQLKeywords();
            about.getMaxColumnNameLength();
        }
    }
}
