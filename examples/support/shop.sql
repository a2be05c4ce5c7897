CREATE TABLE customers (id INTEGER PRIMARY KEY, tenant TEXT, name TEXT, city TEXT, phone TEXT, card TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, tenant TEXT, customer_id INTEGER, status TEXT, note TEXT, margin REAL);
CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, salary INTEGER);

INSERT INTO customers VALUES
  (1, 'acme', 'Kim', 'Oslo', '+47 412 34 567', '4111 1111 1111 1111'),
  (2, 'acme', 'Wei', 'Hangzhou', '13800138000', '5555 5555 5555 4444'),
  (3, 'rival', 'Zed', 'Lima', '+51 912 345 678', '4012 8888 8888 1881');
INSERT INTO orders VALUES
  (7, 'acme', 1, 'shipped', 'send the receipt to kim.berg@example.com', 0.31),
  (8, 'acme', 2, 'open', NULL, 0.27),
  (9, 'acme', 2, 'open', NULL, 0.44),
  (10, 'rival', 3, 'open', NULL, 0.12);
INSERT INTO staff VALUES (1, 'Ada', 98000);
