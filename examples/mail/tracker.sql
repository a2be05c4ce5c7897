create table people (email text primary key, executive integer not null);
create table members (person text references people, project text);
create table tasks (id integer primary key, assignee text references people, due text, done integer not null);

insert into people values ('sam@example.com', 0), ('ada@example.com', 0), ('joe@example.com', 0), ('ceo@example.com', 1);
insert into members values ('sam@example.com', 'apollo'), ('ada@example.com', 'apollo'), ('ceo@example.com', 'apollo');
insert into tasks values
  (41, 'sam@example.com', date('now', '-5 days'), 0),
  (42, 'ada@example.com', date('now', '-1 days'), 0),
  (43, 'ceo@example.com', date('now', '-9 days'), 0),
  (44, 'joe@example.com', date('now', '-9 days'), 0);
