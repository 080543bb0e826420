-- Keeps a job with --occd-fit off the GPUs that cannot hold its grid.
--
-- This runs under slurmctld's locks, so it opens no file and asks nobody. The plugin has asked occ
-- in the user's sbatch, and sends the plan that client/cluster/slurm/slurm.h describes. The job gains
-- excluded nodes, and at most a type for its GPUs. A forged plan can misplace only its own job.
--
-- Use it as it is, or from a site's own job_submit.lua: see docs/clusters.md.

local NODE_CONFIGURATION_UNAVAILABLE = 2014
-- These three bound the time that one job can take.
local MOST_HOSTS = 65536
local LONGEST_HOST = 512
local MOST_TYPES = 16
local MOST_NAMED = 6
local TRES_FIELDS = { "tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task" }
local GPU_GRES = { gpu = true, mps = true, shard = true }

-- Lists of hosts

local function expand_host(start, pattern, names)
    local stem, ranges, rest = pattern:match("^([^%[]*)%[(%d[^%]]*)%](.*)$")
    assert(#start + #(stem or pattern) + #(rest or "") < LONGEST_HOST, "a node's name is too long")
    if not stem then
        names[#names + 1] = start .. pattern
        return
    end
    for range in ranges:gmatch("[^,]+") do
        local first, last = range:match("^(%d+)%-?(%d*)$")
        last = last == "" and first or last
        assert(first and #first < 10 and #last < 10 and tonumber(first) <= tonumber(last), "a bad range of nodes")
        local prefix, digits = start .. stem, "%0" .. #first .. "d"
        for number = tonumber(first), tonumber(last) do
            assert(#names < MOST_HOSTS, "a list of nodes is too long")
            if rest == "" then
                names[#names + 1] = prefix .. digits:format(number)
            else
                expand_host(prefix .. digits:format(number), rest, names)
            end
        end
    end
end

-- Appends the names of gpu[01-16,20],rack[1-2]n[1-4] to an array.
local function expand(list, names)
    local pending, inside = {}, false
    names = names or {}
    for piece in (list or ""):gmatch("[^,%s]+") do
        pending[#pending + 1] = piece
        local bracket = piece:reverse():match("[%[%]]")
        inside = bracket == "[" or (inside and not bracket)
        if not inside then
            expand_host("", table.concat(pending, ","), names)
            pending = {}
        end
    end
    return names
end

local expanded = {}

-- Remembered, since a partition seldom changes.
local function nodes_of(name, partition)
    if not expanded[name] or expanded[name].list ~= partition.nodes then
        expanded[name] = { list = partition.nodes, names = expand(partition.nodes) }
    end
    return expanded[name].names
end

local function set_of(names)
    local set = {}
    for _, name in ipairs(names) do
        set[name] = true
    end
    return set
end

-- The plan

local function from_plugin(job, name)
    for _, entry in pairs(job.spank_job_env or {}) do
        if entry:sub(1, #name + 1) == name .. "=" then
            return entry:sub(#name + 2)
        end
    end
end

-- An array of groups of nodes that are alike.
local function read_plan(text)
    local plan, names = {}, {}
    assert(text:sub(1, 6) == "occd1;", "the plugin and job_submit.lua are of different versions")
    for line in text:gmatch(";([^;]+)") do
        local fields = {}
        for word in line:gmatch("%S+") do
            local key, value = word:match("^(%l+)=(.*)$")
            fields[key] = value
        end
        local group = { list = fields.nodes, nodes = {}, fits = {}, gpus = 0 }
        group.whole, group.mps = fields.others == "0", tonumber(fields.mps or "")
        group.only = fields.only
        group.offers = { gpu = true, mps = fields.mps, shard = fields.shard }
        for entry in fields.fits:gmatch("[^,]+") do
            local gpu_type, count = entry:match("^(.*):(%d+)$")
            group.fits[gpu_type], group.gpus = tonumber(count), group.gpus + tonumber(count)
        end
        if fields.features then
            group.features = {}
            for feature in fields.features:gmatch("[^,]+") do
                group.features[feature] = true
            end
        end
        for i = #names + 1, #expand(fields.nodes, names) do
            group.nodes[#group.nodes + 1] = names[i]
        end
        plan[#plan + 1] = group
    end
    return plan
end

-- What the job asks for

local function given(number)
    return number and number ~= slurm.NO_VAL and number ~= slurm.NO_VAL16 and number or nil
end

-- An entry is gres:gpu:h100:2, and from Slurm 23.02 on gres/gpu:h100:2 or gres/gpu:h100=2.
local function read_request(entry)
    local start, name, rest = entry:match("^(gres[:/](%l+))(.*)$")
    if not GPU_GRES[name] or not (rest == "" or rest:match("^[:=]")) then
        return nil
    end
    local gpu_type, count, unit = rest:match("^(.-)[:=](%d+)([kK]?)$")
    count = (tonumber(count or "") or 1) * ((unit or "") == "" and 1 or 1024)
    gpu_type = (gpu_type or rest):match("^:(.+)$")
    return count > 0 and { start = start, rest = rest, name = name, type = gpu_type, count = count }
end

local function read_requests(job)
    local requests = {}
    for _, field in ipairs(TRES_FIELDS) do
        for entry in (job[field] or ""):gmatch("[^,]+") do
            local request = read_request(entry)
            if request then
                request.field = field
                requests[#requests + 1] = request
            end
        end
    end
    return requests
end

-- The set of nodes in the job's partitions, and whether it gets every GPU of its nodes.
local function read_partitions(job, partitions)
    local nodes, exclusive = {}, job.shared == slurm.JOB_SHARED_NONE
    local reservation = job.reservation and slurm.reservations[job.reservation]
    local wanted = job.partition or (reservation and reservation.partition)
    for name, partition in pairs(partitions) do
        local is_wanted = wanted and ("," .. wanted .. ","):find("," .. name .. ",", 1, true)
        if is_wanted or (not wanted and partition.flag_default == 1) then
            for _, node in ipairs(nodes_of(name, partition)) do
                nodes[node] = true
            end
            exclusive = exclusive or partition.max_share == 0
        end
    end
    return nodes, exclusive, reservation and reservation.node_list
end

-- Left to right, as Slurm reads a constraint. A node may play any one part within brackets.
local function meets(constraint, features)
    local function evaluate(text)
        local result, operator = true, "&"
        for name, following in text:gmatch("([^&|,]+)([&|,]?)") do
            local has = name == "\1" or features[name] == true
            if operator == "|" then
                result = result or has
            else
                result = result and has
            end
            operator = following
        end
        return result and "\1" or "\2"
    end
    local counted = constraint:find("*", 1, true)
    return counted or evaluate(constraint:gsub("[%[%]]", ""):gsub("%(([^()]*)%)", evaluate)) == "\1"
end

-- Choosing

-- How many GPUs of each node serve the requests, if those without a type are given `pinned`.
-- 0 unless every GPU that Slurm could pick holds the grid.
local function usable_gpus(group, requests, pinned, exclusive)
    local gpus, types = 0, {}
    if (not group.whole and (exclusive or #requests == 0)) or (group.only and #requests == 0) then
        return 0
    end
    for _, request in ipairs(requests) do
        local gpu_type = request.type or pinned
        local count = gpu_type and group.fits[gpu_type]
        if not count and group.whole and (not gpu_type or group.fits[""]) then
            count = group.gpus
        end
        -- Under MPS nothing tells a task which GPU it has, so each must hold the grid.
        local too_small = request.name == "mps" and (not group.whole or request.count < (group.mps or 0))
        if not count or too_small or request.name ~= (group.only or request.name) then
            return 0
        end
        gpus = gpus + (types[gpu_type or ""] and 0 or count)
        types[gpu_type or ""] = true
    end
    return #requests == 0 and group.gpus or math.min(gpus, group.gpus)
end

local function most_asked(requests, field)
    local most = 0
    for _, request in ipairs(requests) do
        if request.name == "gpu" and request.field == field then
            most = math.max(most, request.count)
        end
    end
    return most
end

local function seems_to_suit(job, group, requests)
    if not group.features then
        return true
    end
    for _, request in ipairs(requests) do
        if not group.offers[request.name] then
            return false
        end
    end
    return meets(job.features or "", group.features)
end

-- `likely` is a guess at whether Slurm can start the job there. It only ranks safe choices.
local function consider(job, wish, plan, pinned)
    local choice = { pinned = pinned, allowed = {}, reachable = 0, gpus = 0 }
    local per_job, nodes = most_asked(wish.requests, "tres_per_job"), 0
    local per_node = math.max(
        most_asked(wish.requests, "tres_per_node"),
        most_asked(wish.requests, "tres_per_task"),
        math.ceil(per_job / math.max(given(job.max_nodes) or math.huge, 1))
    )
    for _, group in ipairs(plan) do
        local gpus = usable_gpus(group, wish.requests, pinned, wish.exclusive)
        local suits = gpus >= per_node and seems_to_suit(job, group, wish.requests)
        for _, node in ipairs(gpus > 0 and group.nodes or {}) do
            choice.allowed[node] = true
            if wish.nodes[node] and not wish.excluded[node] then
                choice.reachable = choice.reachable + 1
                if suits and (not wish.reserved or wish.reserved[node]) then
                    nodes, choice.gpus = nodes + 1, choice.gpus + gpus
                end
            end
        end
    end
    for _, node in ipairs(wish.required) do
        choice.reachable = choice.allowed[node] and choice.reachable or 0
    end
    choice.likely = nodes >= math.max(given(job.min_nodes) or 1, 1) and choice.gpus >= per_job
    return choice
end

-- Slurm cannot be asked for "either of two types". So a job gets the nodes on which every GPU
-- holds its grid, or else one type wherever that is: whichever offers it more GPUs.
local function choose(job, wish, plan)
    local types, seen, best = {}, {}, nil
    for _, group in ipairs(plan) do
        for gpu_type in pairs(group.whole and {} or group.fits) do
            types[#types + 1] = not seen[gpu_type] and gpu_type or nil
            seen[gpu_type] = true
        end
    end
    table.sort(types)
    for i = 0, math.min(#types, MOST_TYPES) do
        local choice = consider(job, wish, plan, types[i])
        choice.rank = choice.gpus + (choice.likely and 2 ^ 40 or 0)
        if choice.reachable > 0 and (not best or choice.rank > best.rank) then
            best = choice
        end
    end
    return best
end

local function describe(plan)
    local lines = {}
    for i = 1, math.min(#plan, MOST_NAMED) do
        local group, types = plan[i], {}
        for gpu_type, count in pairs(group.fits) do
            types[#types + 1] = "gpu:" .. (gpu_type == "" and "" or gpu_type .. ":") .. count
        end
        table.sort(types)
        lines[i] = ("%s (%s%s%s)"):format(
            #group.list > 100 and group.list:sub(1, 100) .. "..." or group.list,
            table.concat(types, ","),
            group.mps and ((group.only and ", only with" or " or") .. " at least mps:%d"):format(group.mps) or "",
            group.whole and "" or "; not with --exclusive or mps"
        )
    end
    return table.concat(lines, ", ") .. (#plan > MOST_NAMED and " and others" or "")
end

-- Changing the job

local function pin(job, gpu_type)
    for _, field in ipairs(TRES_FIELDS) do
        if (job[field] or "") ~= "" then
            job[field] = job[field]:gsub("[^,]+", function(entry)
                local request = read_request(entry)
                return request and not request.type and request.start .. ":" .. gpu_type .. request.rest or entry
            end)
        end
    end
end

-- The field and the divisor with which a count for each node asks for the same, if there are any.
local function instead_of_per_node(job, request)
    local tasks, least = given(job.num_tasks), math.max(given(job.min_nodes) or 1, 1)
    local most = given(job.max_nodes) or (least == 1 and (tasks or 1) == 1 and 1)
    local nodes = most == least and least
    local each = nodes and (given(job.ntasks_per_node) or (tasks or nodes) == nodes and 1)
    if nodes == 1 and request.name == "gpu" then
        return "tres_per_job", 1, { max_nodes = 1 }
    elseif each == 1 or (each and given(job.ntasks_per_node) and request.name == "gpu") then
        local is_even = request.count % each == 0 and (tasks or nodes * each) == nodes * each
        return is_even and "tres_per_task", each, { max_nodes = nodes, num_tasks = nodes * each }
    end
end

-- srun repeats its job's tres_per_node in its step, where a type can be refused: see steps.c.
local function pin_for_srun(job, requests, gpu_type, spare_fields)
    local request = requests[1]
    if #requests ~= 1 or request.type or request.field ~= "tres_per_node" then
        return
    end
    local field, divisor, sizes = instead_of_per_node(job, request)
    if field and spare_fields:find(field:match("%l+$")) and not job.tres_per_node:find(",") then
        local entry = ("%s:%s:%d"):format(request.start, gpu_type, request.count / divisor)
        job[field], job.tres_per_node = job[field] and job[field] .. "," .. entry or entry, ""
        for key, value in pairs(sizes) do
            job[key] = value
        end
    elseif request.name == "gpu" then
        slurm.log_user("%s", "occd: the grid needs a type of GPU, for which srun needs --gpus-per-node="
            .. ("%s:%d"):format(gpu_type, request.count))
    end
end

-- In every partition, since the job may be moved. A node that the plan lacks is excluded too.
local function exclude(job, allowed, partitions)
    local names, seen = {}, {}
    for name, partition in pairs(partitions) do
        for _, node in ipairs(nodes_of(name, partition)) do
            names[#names + 1] = not allowed[node] and not seen[node] and node or nil
            seen[node] = true
        end
    end
    if #names > 0 then
        names[#names + 1] = job.exc_nodes ~= "" and job.exc_nodes or nil
        job.exc_nodes = table.concat(names, ",")
    end
end

local function place(job, partitions, plan)
    local nodes, exclusive, reserved = read_partitions(job, partitions)
    local wish = { requests = read_requests(job), exclusive = exclusive, nodes = nodes }
    wish.required, wish.excluded = expand(job.req_nodes), set_of(expand(job.exc_nodes))
    wish.reserved = reserved and set_of(expand(reserved))
    if #wish.requests == 0 and not given(job.ntasks_per_tres) then
        slurm.log_user("%s", "occd: --occd-fit needs a GPU: add --gpus or --gres")
        return NODE_CONFIGURATION_UNAVAILABLE
    end
    -- For a partition that does not exist or is not the user's, Slurm has the better message.
    local choice = not next(nodes) and consider(job, wish, plan) or choose(job, wish, plan)
    if next(nodes) and not (choice and choice.likely) then
        slurm.log_user("%s", "occd: among the nodes and GPUs that the job asks for, too few hold its grid")
        slurm.log_user("%s", "occd: it fits on " .. describe(plan))
    end
    if not choice then
        return NODE_CONFIGURATION_UNAVAILABLE
    end
    local spare_fields = from_plugin(job, "OCCD_SPARE_FIELDS")
    if choice.pinned and spare_fields then
        pin_for_srun(job, wish.requests, choice.pinned, spare_fields)
    end
    if choice.pinned then
        pin(job, choice.pinned)
    end
    exclude(job, choice.allowed, partitions)
    return slurm.SUCCESS
end

-- A record does not show its excluded nodes, so other GPUs must suit all the nodes that were left.
local function keep_placed(change, record, partitions, plan)
    local before, after, allowed = read_requests(record), {}, {}
    for _, field in ipairs(TRES_FIELDS) do
        after[field] = change[field] or record[field]
    end
    after = read_requests(after)
    for _, group in ipairs(plan) do
        local usable = usable_gpus(group, after, nil, change.shared == slurm.JOB_SHARED_NONE) > 0
        if not usable and usable_gpus(group, before) > 0 then
            return NODE_CONFIGURATION_UNAVAILABLE
        end
        for _, node in ipairs(usable and group.nodes or {}) do
            allowed[node] = true
        end
    end
    if change.exc_nodes then
        exclude(change, allowed, partitions)
    end
    return slurm.SUCCESS
end

-- After an error in Lua, Slurm would accept the job as it is.
local function guarded(holder, action)
    local text = from_plugin(holder, "OCCD_PLAN")
    if not text then
        return slurm.SUCCESS
    end
    local succeeded, result = pcall(function()
        return action(read_plan(text))
    end)
    if succeeded then
        return result
    end
    slurm.log_user("%s", "occd: the job cannot be placed: " .. tostring(result))
    return slurm.ERROR
end

local occd = {}

function occd.submit(job, partitions)
    return guarded(job, function(plan)
        return place(job, partitions, plan)
    end)
end

function occd.modify(change, record, partitions)
    return guarded(record, function(plan)
        return keep_placed(change, record, partitions, plan)
    end)
end

slurm_job_submit, slurm_job_modify = occd.submit, occd.modify

return occd
