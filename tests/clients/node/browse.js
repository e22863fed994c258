// Browses the schema and runs a parameterised aggregate with node-pg, then pages through it with pg-cursor.
const { Client } = require("pg");
const Cursor = require("pg-cursor");

const COUNTS = `SELECT region, count(*) AS n FROM people
  WHERE age >= $1 AND joined >= $2 AND region = ANY($3) GROUP BY 1 ORDER BY 1`;
const VALUES = [30, "2021-01-01", ["north", "east", "west"]];

async function main(url) {
  const client = new Client({ connectionString: url });
  let notices = 0;
  client.on("notice", () => notices++);
  await client.connect();
  const columns = await client.query(
    "SELECT column_name FROM information_schema.columns WHERE table_name = $1 ORDER BY ordinal_position",
    ["people"],
  );
  const counts = await client.query({ name: "counts", text: COUNTS, values: VALUES });
  const cursor = client.query(new Cursor(COUNTS, VALUES));
  const pages = [await cursor.read(2), await cursor.read(2)];
  await cursor.close();
  const refusal = await client.query("SELECT * FROM people").catch((error) => error.code);
  await client.end();
  const pairs = (rows) => rows.map((row) => [row.region, Number(row.n)]);
  console.log(JSON.stringify({
    columns: columns.rows.map((row) => row.column_name),
    counts: pairs(counts.rows),
    pages: pages.map(pairs),
    notices,
    refusal,
  }));
}

main(process.argv[2]).catch((error) => {
  console.error(error);
  process.exit(1);
});
