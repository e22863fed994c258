-- Everyday query shapes on the TPC-H tables.

-- name: case_in_sum
SELECT SUM(CASE WHEN o_orderstatus = 'F' THEN 1 ELSE 0 END) AS s FROM orders;

-- name: arith_in_sum
SELECT SUM(o_totalprice * 0.9 + 5) AS s FROM orders;

-- name: date_trunc_group
SELECT date_trunc('year', o_orderdate) AS y, COUNT(*) AS n FROM orders GROUP BY date_trunc('year', o_orderdate);

-- name: extract_group
SELECT EXTRACT(YEAR FROM o_orderdate) AS y, COUNT(*) AS n FROM orders GROUP BY EXTRACT(YEAR FROM o_orderdate);

-- name: date_literal
SELECT COUNT(*) AS n FROM orders WHERE o_orderdate >= DATE '1995-01-01';

-- name: group_by_1
SELECT o_orderpriority, COUNT(*) AS n FROM orders GROUP BY 1;

-- name: order_alias_limit
SELECT o_orderstatus, COUNT(*) AS n FROM orders GROUP BY o_orderstatus ORDER BY n DESC LIMIT 2;

-- name: having
SELECT o_orderstatus, COUNT(*) AS n FROM orders GROUP BY o_orderstatus HAVING COUNT(*) > 20000;

-- name: count_distinct_unit
SELECT COUNT(DISTINCT o_custkey) AS n FROM orders;

-- name: count_distinct_other
SELECT COUNT(DISTINCT o_orderkey) AS n FROM orders;

-- name: ratio_of_aggs
SELECT SUM(o_totalprice) / COUNT(*) AS r FROM orders;

-- name: cte
WITH f AS (SELECT o_custkey, o_totalprice FROM orders WHERE o_orderstatus = 'F') SELECT COUNT(*) AS n FROM f;

-- name: from_subquery
SELECT COUNT(*) AS n FROM (SELECT o_custkey, o_totalprice FROM orders WHERE o_orderstatus = 'F') AS f;

-- name: per_user_rollup
SELECT AVG(k) AS a FROM (SELECT o_custkey, COUNT(*) AS k FROM orders GROUP BY o_custkey) AS f;

-- name: in_subquery
SELECT COUNT(*) AS n FROM orders WHERE o_custkey IN (SELECT c_custkey FROM customer WHERE c_mktsegment = 'BUILDING');

-- name: filter_clause
SELECT COUNT(*) FILTER (WHERE o_orderstatus = 'F') AS n FROM orders;

-- name: stddev
SELECT STDDEV(o_totalprice) AS s FROM orders;

-- name: percentile
SELECT PERCENTILE_CONT(0.9) WITHIN GROUP (ORDER BY o_totalprice) AS p FROM orders;

-- name: inner_join
SELECT c_mktsegment, COUNT(*) AS n FROM orders JOIN customer ON o_custkey = c_custkey GROUP BY c_mktsegment;

-- name: left_join
SELECT c_mktsegment, COUNT(o_orderkey) AS n FROM customer LEFT JOIN orders ON o_custkey = c_custkey GROUP BY c_mktsegment;

-- name: window_over_agg
SELECT o_orderpriority, SUM(COUNT(*)) OVER (ORDER BY o_orderpriority) AS running FROM orders GROUP BY o_orderpriority;

-- name: union_all
SELECT 'f' AS k, COUNT(*) AS n FROM orders WHERE o_orderstatus = 'F' UNION ALL SELECT 'o' AS k, COUNT(*) AS n FROM orders WHERE o_orderstatus = 'O';

-- name: min_max
SELECT MIN(o_totalprice) AS lo, MAX(o_totalprice) AS hi FROM orders;

-- name: quoted_identifiers
SELECT "o"."o_orderpriority" AS "Priority", COUNT(*) AS "Order Count" FROM "orders" AS "o" GROUP BY "o"."o_orderpriority";
