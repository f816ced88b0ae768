-- The district's own tables. They were there before tidings, and have a model of their own.

CREATE TABLE campus (
    campus_no text PRIMARY KEY,
    title     text NOT NULL
);

CREATE TABLE pupil (
    pupil_no  bigint PRIMARY KEY,
    campus_no text NOT NULL REFERENCES campus,
    full_name text NOT NULL,
    grade     integer NOT NULL,
    remark    text -- the district's own: no rule names it, so it is left alone
);

CREATE TABLE parent (
    parent_no bigint PRIMARY KEY,
    full_name text NOT NULL,
    phone     text
);
